"""Run tf_agents_lite from a checkout: python main.py --algo=a2c --env_name=CartPole-v1."""

from tf_agents_lite.cli.main import main

if __name__ == "__main__":
    main()
