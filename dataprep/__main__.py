from dataprep.cli.main import main

main()
