include: _common
task: daemon_file
metadata:
  version: 1.0
