from fishbowl.cli.app import main

main()
