"""Package definition. `baselines/` ships as `sensorcast.baselines`: other packages own the bare name."""

from pathlib import Path

from setuptools import find_packages, setup


def requirements(file: str) -> list[str]:
    return Path(file).read_text(encoding="utf-8").split()


setup(
    name="sensorcast",
    version="0.2.0",
    description="STID and TSSM forecasters for BasicTS",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=[
        *find_packages(include=["sensorcast", "sensorcast.*"]),
        "sensorcast.baselines",
        *(f"sensorcast.baselines.{name}" for name in find_packages("baselines")),
    ],
    package_dir={"sensorcast": "sensorcast", "sensorcast.baselines": "baselines"},
    package_data={"sensorcast": ["py.typed"], "sensorcast.reporting": ["page.html"], "": ["*.json", "*.txt"]},
    # BasicTS's pins cannot be installed from Python 3.13 on. There it is installed without them: see docs/install.md.
    install_requires=['basicts==1.1.0; python_version < "3.13"', *requirements("requirements.txt")],
    extras_require={"chronos": ["chronos-forecasting>=2.0"], "dev": requirements("requirements-dev.txt")},
    entry_points={"console_scripts": ["sensorcast = sensorcast.cli:main"]},
)
