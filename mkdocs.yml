site_name: gramfit
theme:
  name: readthedocs
  highlightjs: false
extra_css:
  - style.css
nav:
  - index.md
  - Tutorial:
      - install.md
      - tutorial.md
  - Guides:
      - which-call.md
      - models.md
      - bases.md
      - panels.md
      - analysis.md
      - smooths.md
      - mixed.md
      - selection.md
      - many-fits.md
      - large-data.md
      - files.md
      - plots.md
      - recipes.md
      - migrating.md
  - Reference:
      - api.md
      - options.md
      - formulas.md
      - command.md
      - accuracy.md
      - performance.md
      - file-format.md
  - Internals:
      - numerics.md
      - architecture.md
markdown_extensions:
  - tables
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options:
              warn_unknown_params: false  # the CSV options are documented one by one, but taken as **csv
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
