from daemon_eval import Register, hookimpl


@hookimpl
def register_reporters(register: Register) -> None:
    register("tmp-accuracy", lambda tables: "")
