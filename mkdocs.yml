site_name: mbgeo
site_description: Model-based geostatistics in Python
site_dir: build/site
strict: true
exclude_docs: "*.py*"
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from elsewhere
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - tables
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/griffe_examples.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            members_order: source
            filters: ["!^_", "!^of$"]
            docstring_options:
              returns_multiple_items: false # a description may run over several lines
              warnings: false # it cannot see the kernels' generated signatures, which a test checks
nav:
  - index.md
  - tutorial.md
  - Guides:
      - models.md
      - likelihood.md
      - trend.md
      - variograms.md
      - bayes.md
      - prediction.md
      - validation.md
      - simulation.md
      - cokriging.md
      - indicators.md
      - families.md
      - zeros-and-totals.md
      - space-time.md
      - nonstationary.md
      - censoring.md
      - gis.md
      - areas.md
      - large-data.md
      - saving.md
      - scikit-learn.md
  - Reference:
      - mathematics.md
      - coming-from.md
      - limits.md
      - performance.md
      - architecture.md
      - api.md
