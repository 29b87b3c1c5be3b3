site_name: apg_rs
site_description: "Fast kernel models: SVMs with scikit-learn's interface, and auto models for raw tables"
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Home: index.md
      - install.md
      - tutorial.md
      - choosing.md
      - scikit-learn.md
  - Guides:
      - auto.md
      - forecasts.md
      - small.md
      - svm.md
      - local.md
      - granular.md
      - ridge.md
      - tuning.md
      - tables.md
      - held-out.md
      - neighbors.md
      - clustering.md
      - plots.md
      - command-line.md
      - model-files.md
      - dask.md
  - Reference:
      - api/auto.md
      - api/svm.md
      - api/local.md
      - api/granular.md
      - api/ridge.md
      - api/tools.md
      - api/neighbors.md
      - api/clustering.md
      - api/plot.md
      - api/paper.md
      - glossary.md
  - Benchmarks:
      - Method and data: benchmarks/index.md
      - Auto models: benchmarks/auto.md
      - Exact SVMs: benchmarks/exact.md
      - Local and granular SVMs: benchmarks/granular.md
      - Ridge, neighbours, clustering: benchmarks/others.md
      - Dask, tuning, serving: benchmarks/tools.md
  - Background:
      - methods.md
      - paper.md
      - Changelog: changelog.md
      - Contributing: contributing.md

theme:
  name: material
  font: false
  palette:
    primary: blue grey
    accent: deep orange
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]

extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
