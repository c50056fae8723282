from tfparity.cli.main import main

raise SystemExit(main())
