from tallyward.cli import main

main()
