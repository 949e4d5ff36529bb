from niic.cli.main import main

main()
