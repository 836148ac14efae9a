from tf_agents_lite.processes.main import serve

serve()
