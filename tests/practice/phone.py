"""A learner's phone on the page's own websocket protocol, since thirty browser tabs would take minutes.

Each phone calls from a loopback address of its own, so the server sees another device.
"""

import asyncio
import json
import re
import uuid
from urllib.parse import urlencode

import aiohttp
import socketio

from tests.fakes.browser import PATIENCE_SECONDS


class Phone:
    def __init__(self, url, number):
        self.url, self.token, self.key, self.heard = url, f"phone {number}", "", ""
        # As in a browser, a websocket gets a connection of its own.
        connector = aiohttp.TCPConnector(local_addr=(f"127.0.0.{number + 2}", 0), force_close=True)
        self.http = aiohttp.ClientSession(connector=connector)
        self.socket = self.awaited = None
        self.helped = asyncio.Event()

    def _update(self, changes):
        self.heard += json.dumps(changes)
        self.elements |= {key: value for key, value in changes.items() if key != "_id"}

    async def _run(self, message):
        """What the page's script does, but for drawing."""
        if "trainer.openHelp" in message["code"]:
            await self.ask_for_help("typed")
        if "trainer.helpCounted" in message["code"]:
            self.helped.set()
        if kept := re.search(r'trainer\.remember\("(.+)"\)', message["code"]):
            self.key = kept[1]
        if "request_id" in message:
            answer = {"request_id": message["request_id"], "client_id": self.id, "result": [self.token, self.key, ""]}
            await self.socket.emit("javascript_response", answer)

    async def open_tab(self):
        """In place of the last one."""
        self.key = ""
        await self.reload()

    async def reload(self):
        if self.socket:
            await self.socket.disconnect()
        self.elements, self.socket = {}, socketio.AsyncClient(reconnection=False, http_session=self.http)
        self.socket.on("update", self._update)
        self.socket.on("run_javascript", self._run)
        async with self.http.get(self.url) as response:
            self.html = await response.text()
        self.id = re.search(r"client_id['\"]: ?['\"]([\w-]+)", self.html)[1]
        query = {
            "client_id": self.id,
            "tab_id": uuid.uuid4(),
            "document_id": uuid.uuid4(),
            "implicit_handshake": "true",
        }
        await self.socket.connect(
            f"{self.url}?{urlencode(query)}",
            socketio_path="/_nicegui_ws/socket.io",
            transports=["websocket"],
            wait_timeout=PATIENCE_SECONDS,
        )

    async def close(self):
        if self.socket:
            await self.socket.disconnect()
        await self.http.close()

    async def status_of(self, path, **headers):
        async with self.http.get(self.url + path, headers=headers) as response:
            return response.status

    async def find(self, wanted):
        while not (found := [key for key, element in self.elements.items() if element and wanted(element)]):
            await asyncio.sleep(0.05)
        return found[-1]

    async def sees(self, words):
        self.awaited = words
        return await self.find(lambda element: re.match(rf"{re.escape(words)}(?!\w)", element.get("text") or ""))

    def event(self, key, kind, *arguments):
        listener = next(event for event in self.elements[key]["events"] if event["type"] == kind)
        event = {"id": int(key), "client_id": self.id, "listener_id": listener["listener_id"]}
        return event | {"args": [json.dumps(argument) for argument in arguments]}

    async def tap_on(self, words):
        """The event that a tap would send."""
        label = await self.sees(words)
        return self.event(await self.find(lambda element: int(label) in element.get("children", ())), "click")

    async def press(self, words):
        await self.socket.emit("event", await self.tap_on(words))

    async def begin(self):
        await self.press("I know the moves")
        words = await self.find(lambda element: " eats " in (element.get("text") or ""))
        self.secret = self.elements[words]["text"].split()[1::2]
        await self.press("I'll remember it")

    async def ask_for_help(self, cause="asked"):
        """What the page's script says once it has opened the help page."""
        listener = json.loads(re.search(r'"listener_id":([^,]+),"type":"helped"', self.html)[1])
        event = {"id": 0, "client_id": self.id, "listener_id": listener, "args": [json.dumps(cause)]}
        await self.socket.emit("event", event)

    async def type(self, label, text):
        field = await self.find(lambda element: label in element.get("props", {}).values())
        await self.socket.emit("event", self.event(field, "update:value", text))
