"""Tests that would make the README's command slow."""

import os

import pytest


def only_in_ci():
    if not (os.environ.get("CI") or os.environ.get("THOROUGH")):
        pytest.skip("it is slow, and runs with CI=1")
