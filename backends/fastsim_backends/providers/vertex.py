"""Gemini models on Google Cloud's Vertex AI, with a project's credentials or an API key."""

import os
from typing import Any

from google.auth import exceptions

from fastsim_backends.protocol import Answer, Halt, Request, Unreachable
from fastsim_backends.providers import gemini


class Provider(gemini.Provider):
    store = None  # Vertex has no such field
    api_version = "v1"

    def credentials(self) -> dict[str, Any]:
        if (project := os.environ.get("GOOGLE_CLOUD_PROJECT")) and not self.settings.api_key_env:
            return {
                "enterprise": True,
                "project": project,
                "location": os.environ.get("GOOGLE_CLOUD_LOCATION") or "global",
            }
        try:
            return super().credentials() | {"enterprise": True}
        except Halt as halt:
            raise Halt(f"{halt} Or set GOOGLE_CLOUD_PROJECT, to use your Google Cloud credentials.") from None

    async def ask(self, request: Request) -> Answer:
        try:
            return await super().ask(request)
        except exceptions.TransportError as error:
            raise Unreachable(f"cannot renew the Google Cloud credentials ({error})") from None
        except exceptions.GoogleAuthError as error:
            raise Halt(
                f"the Google Cloud credentials cannot be used ({error}). Run `gcloud auth application-default login`, "
                "or set GOOGLE_APPLICATION_CREDENTIALS."
            ) from None
