"""The metadata is in pyproject.toml. This ships the top-level configs/ inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(include=["tf_agents_lite*"]),
        "tf_agents_lite.configs",
        "tf_agents_lite.configs.presets",
    ],
    package_dir={"tf_agents_lite.configs": "configs"},
    package_data={"": ["*.yaml", "bandit.npz", "py.typed"]},
)
