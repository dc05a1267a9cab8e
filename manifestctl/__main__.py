from manifestctl.cli.main import main

main()
