from truestack.cli.main import main

main()
