from viewsmith.cli import main

main()
