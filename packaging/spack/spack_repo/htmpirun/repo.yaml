repo:
  namespace: htmpirun
  api: v2.0
