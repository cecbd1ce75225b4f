site_name: mtsp-pmlf-jax
use_directory_urls: false  # So that the site opens from a folder, without a server.
theme:
  name: material
  font: false  # Fonts would be fetched from another host.
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - def_list
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Start: index.md
  - I have transcripts:
      - tutorial.md
      - interviews.md
      - transcripts.md
      - evidence.md
      - rater.md
  - I have recordings:
      - videos.md
      - recordings.md
      - recorder.md
  - I want to reproduce the papers:
      - experiments.md
      - results.md
      - departures.md
      - rivals.md
  - For any study:
      - folders.md
      - speakers.md
      - stacked.md
      - measures.md
      - checks.md
      - study.md
      - privacy.md
      - model-card.md
      - encoders.md
      - language-models.md
      - scaling.md
      - speed.md
  - Reference:
      - api.md
      - config.md
      - glossary.md
      - architecture.md
