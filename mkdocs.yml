site_name: tfpipe
theme:
  name: readthedocs
  navigation_depth: 3
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions: [tables, toc, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: {warn_unknown_params: true}
            members: false
nav:
  - index.md
  - install.md
  - tutorial.md
  - How to:
      - how-to/read-files.md
      - how-to/stream.md
      - how-to/remote.md
      - how-to/train.md
      - how-to/fine-tune.md
      - how-to/bench.md
      - how-to/resume.md
      - how-to/summarise.md
      - how-to/serve.md
      - how-to/own-model.md
      - how-to/other-trainers.md
      - how-to/pretrained.md
      - how-to/backends.md
      - how-to/scale.md
      - how-to/classic.md
      - how-to/language-models.md
      - how-to/questions.md
      - how-to/extend.md
  - troubleshooting.md
  - Reference:
      - reference/commands.md
      - reference/formats.md
      - reference/limits.md
      - reference/batches.md
      - reference/order.md
      - reference/text.md
      - reference/model.md
      - reference/decoding.md
      - reference/conversations.md
      - reference/megatron.md
      - reference/storage.md
  - API:
      - api/data.md
      - api/tasks.md
      - api/models.md
      - api/prediction.md
      - api/classic.md
  - measurements.md
  - development.md
