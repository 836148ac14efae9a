from tf_agents_lite.backend.processes.main import serve

serve()
