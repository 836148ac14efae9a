from tf_agents_lite.cli.main import main

main()
