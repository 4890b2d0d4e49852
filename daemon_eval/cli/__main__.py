from daemon_eval.cli import main

raise SystemExit(main())
