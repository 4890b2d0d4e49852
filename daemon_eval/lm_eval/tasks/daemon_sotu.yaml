include: _common
task: daemon_sotu
metadata:
  version: 1.0
