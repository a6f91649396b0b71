name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # A library's new release can break Uncomb with no change here.
    - cron: "0 5 * * 1"

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  oldest:
    name: Python 3.11, tested versions, ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: bash .ci/run packages
      - name: Set up as a user does
        run: python resources/launch.py rig check
      - run: python resources/launch.py test -q --durations=10
      - if: runner.os == 'Linux'
        run: bash .ci/run checks

  newest:
    name: Python 3.14, newest libraries, ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - if: runner.os == 'Linux'
        run: bash .ci/run packages
      - run: python -m pip install uv
      - run: python -m uv pip install --system --torch-backend=cpu --editable '.[test]'
      - run: python -m pytest -q --numprocesses=2 --dist=loadfile --durations=10
