include: _common
task: daemon_sotu
metadata:
  version: 3.0
