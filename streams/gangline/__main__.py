from gangline.cli.main import main

main()
