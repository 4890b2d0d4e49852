include: _common
task: daemon_file
metadata:
  version: 3.0
