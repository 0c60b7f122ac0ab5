"""pip reads pyproject.toml, and colcon reads CMakeLists.txt."""

from setuptools import setup

setup()
