"""This machine's files in dist/."""

import platform

from tests.support.dist import built

CPU = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
# With --offline, npm asks no registry for the other machine's package.
NPM_INSTALL = ("install", "--offline", "--no-audit", "--no-fund", "--no-update-notifier")


def npm_packages(name="truestack"):
    return [built(f"npm/{name}-[0-9]*.tgz"), built(f"npm/{name}-linux-{CPU}-*.tgz")]


def archive(name="truestack", cpu=CPU):
    return built(f"{name}-[0-9]*-linux-{cpu}.tar.gz")
