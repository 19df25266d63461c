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
  - Train and ship:
      - lending.md
      - models.md
      - no-solution.md
      - model-files.md
  - Audit:
      - audits.md
      - report.md
  - Monitor: monitoring.md
  - Learn from logs: policies.md
  - Research:
      - experiments.md
      - kkt.md
      - inequalities.md
      - coming-from.md
  - Reference:
      - constraints.md
      - guarantee.md
      - command-line.md
      - files.md
      - benchmarks.md
      - api.md
      - architecture.md
