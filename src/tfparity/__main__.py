from tfparity.cli.main import program

raise SystemExit(program())
