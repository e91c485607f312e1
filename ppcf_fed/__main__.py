from ppcf_fed.cli import main

main()
