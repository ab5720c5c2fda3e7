name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest]
        python: ["3.11", "3.13"]
        include:
          - os: macos-latest
            python: "3.13"
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run

  lowest-versions-without-mcmc:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install uv
      - run: uv pip install --system --resolution lowest-direct -e ".[test]"
      - run: python -m pytest -n auto

  # Every example, the slow ones too, against the book's numbers.
  examples:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install -e ".[mcmc,test]"
      - name: Fetch the book's data, which tests never download
        shell: python
        run: |
          from quappy import datasets

          for name in datasets.checksums():
              datasets.load_data(name)
      - run: python -m pytest -n auto tests/test_examples.py
        env:
          QUAPPY_SLOW: "1"

  # Built from the sdist, and run away from the clone, so a file that was not packaged is missed.
  wheel-without-extras:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pipx run build && pip install dist/*.whl
      - run: python "$GITHUB_WORKSPACE/examples/quickstart.py"
        working-directory: ${{ runner.temp }}
      - name: Sample a multilevel model
        shell: python
        working-directory: ${{ runner.temp }}
        run: |
          import quappy as qp

          model = "y ~ poisson(exp(a[g])); a ~ normal(m, s); m ~ normal(0, 2); s ~ exponential(1)"
          print(qp.ulam(model, {"y": [2, 4, 9, 7, 0, 1], "g": [1, 1, 2, 2, 3, 3]}))
