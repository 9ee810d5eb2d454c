from dpparty.cli.main import main

main()
