"""Install the top-level folders under one name: `autograd` and `kernels` are taken on PyPI."""

from setuptools import find_packages, setup

packages = find_packages(include=["autograd*", "kernels*", "refimpl*"])
setup(
    package_dir={"soundmhpe": "."},
    packages=["soundmhpe", *(f"soundmhpe.{name}" for name in packages)],
    package_data={"": ["*.cu", "*.cuh", "*.html", "*.js", "*.css", "*.pyi", "py.typed"]},
)
