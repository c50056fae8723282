# Read by Zensical: `zensical build` and `zensical serve`.
site_name: tfparity
site_description: Move from TensorFlow 1 to TensorFlow 2 and Keras 3 with proof that nothing changed.
strict: true

theme:
  name: material
  font: false # no requests to other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }
extra_css: [site.css]

markdown_extensions:
  - md_in_html
  - pymdownx.highlight: { line_spans: line }
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - Start: index.md
  - Migrate your own model: migrate.md
  - The guide:
      - guide/concepts.md
      - guide/softmax.md
      - guide/optimizers.md
      - guide/dropout.md
      - guide/convolutions.md
      - guide/batch-norm.md
      - guide/recurrent.md
      - guide/attention.md
      - guide/feature-columns.md
      - guide/estimator.md
      - guide/several-optimizers.md
      - guide/keras-2.md
      - guide/fit-or-loop.md
      - guide/model-styles.md
      - guide/input-pipelines.md
      - guide/checkpoints.md
      - guide/serving.md
      - guide/speed.md
      - guide/devices.md
  - Look it up:
      - differences.md
      - symbols.md
      - sources.md
      - inspect.md
      - porting.md
      - checking.md
      - coverage.md
      - export.md
      - compat.md
      - data.md
      - runs.md
      - commands.md
      - api.md
  - Evidence:
      - proof.md
      - accuracy.md
      - speed.md
  - architecture.md
