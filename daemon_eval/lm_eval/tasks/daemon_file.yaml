include: _common
task: daemon_file
metadata:
  version: 2.0
