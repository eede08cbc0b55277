- id: vramlens
  name: vramlens
  description: Look for GPU memory leaks without running anything. Builds vramlens, which needs Rust and Node.
  entry: vramlens check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true

- id: vramlens-installed
  name: vramlens
  description: The same, with the vramlens that is on the path.
  entry: vramlens check --force-exclude
  language: system
  types_or: [python, jupyter]
  require_serial: true
