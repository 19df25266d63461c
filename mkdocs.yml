site_name: fairbound
site_description: Machine learning with a fairness guarantee
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Quick start: index.md
  - Guide:
      - constraints.md
      - guarantee.md
      - inequalities.md
      - models.md
      - lending.md
      - no-solution.md
      - audits.md
      - report.md
      - experiments.md
      - kkt.md
      - coming-from.md
  - Reference:
      - command-line.md
      - files.md
      - model-files.md
      - benchmarks.md
      - api.md
      - architecture.md
