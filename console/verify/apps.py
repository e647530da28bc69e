from django.apps import AppConfig


class VerifyConfig(AppConfig):
    name = "console.verify"

    def ready(self) -> None:
        from console.verify import calls, trials
        from portal import endpoints

        endpoints.divert(trials.KEY_PREFIX, calls.answer)
