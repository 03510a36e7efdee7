"""Package definition. `baselines/` ships as `sensorcast.baselines`: other packages own the bare name."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="sensorcast",
    version="0.1.0",
    description="STID and TSSM forecasters for BasicTS",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10,<3.13",
    packages=[
        *find_packages(include=["sensorcast", "sensorcast.*"]),
        "sensorcast.baselines",
        *(f"sensorcast.baselines.{name}" for name in find_packages("baselines")),
    ],
    package_dir={"sensorcast": "sensorcast", "sensorcast.baselines": "baselines"},
    package_data={"sensorcast": ["py.typed"], "sensorcast.reporting": ["page.html"]},
    # BasicTS stands apart, so that it can be installed without its pins. See docs/install.md.
    install_requires=["basicts==1.1.0", *Path("requirements.txt").read_text(encoding="utf-8").split()],
    extras_require={"dev": ["build", "hypothesis", "mambapy", "mypy", "onnxruntime", "pytest", "pytest-xdist", "ruff"]},
    entry_points={"console_scripts": ["sensorcast = sensorcast.cli:main"]},
)
