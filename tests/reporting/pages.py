"""Looking into pages and figures."""

import base64
from html.parser import HTMLParser

from matplotlib.text import Text

from sensorcast.reporting import report

NAMES = ["<script>", "=1+1", "a_b&c", "$x^$", "_hidden", "温度", '"><img src=x>']


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.texts = html, [], []
        self.feed(html)
        self.text = "\n".join(self.texts)
        self.figures = {attributes["id"] for tag, attributes in self.tags if tag == "figure"}

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def after(self, text):
        return self.texts[self.texts.index(text) + 1]


def page(folder):
    return Parsed((folder / "report.html").read_text(encoding="utf-8"))


def reported(folder):
    report(folder)
    return folder


def words(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def assert_self_contained(folder, expected):
    parsed, files = page(folder), list((folder / "report_figures").iterdir())
    assert parsed.figures == {path.stem for path in files} == expected
    links = [value for _, one in parsed.tags for name, value in one.items() if name in ("src", "href", "srcset")]
    inlined = {"data:image/png;base64," + base64.b64encode(path.read_bytes()).decode() for path in files}
    assert {link for link in links if not link.startswith("#")} == inlined
    assert not {tag for tag, _ in parsed.tags} & {"script", "link", "iframe", "object", "b", "i"}
    assert "url(" not in parsed.html and "@import" not in parsed.html
