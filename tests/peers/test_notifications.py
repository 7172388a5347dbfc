"""Mail against Mailpit, read back with Python's parser, and posts against Python's HTTP server."""

import base64
import json
import os
import socket
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from command import run
from servers import HOST, PASSWORD, USER, Request, await_true, certificate, free_port, mailpit, web_server

GIF = base64.b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")
HOSTILE = '<b onload="x">Öfen №1\r\nBcc: thief@example.org\r\n.\r\n=?utf-8?q?x?='


@pytest.fixture(autouse=True)
def environment(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("MILLRACE_SET_PASSWORD", PASSWORD)
    monkeypatch.setenv("NO_PROXY", HOST)


def login(port: int) -> str:
    return f"host='{HOST}', port={port}, user='{USER}', password='@PASSWORD@', ca_file='ca.pem'"


def alert(folder: Path, sinks: list[str], machines: list[str], *options: str, status: int = 0) -> str:
    """Sends a row for each machine to each sink, and gives all that the run said."""
    (folder / "r.jsonl").write_text("".join(json.dumps({"machine": name}) + "\n" for name in machines))
    model = "create schema R(machine string); @name('hot') " + " ".join(f"@sink({sink})" for sink in sinks)
    model += " select machine, chart({1.0, 3.0, 2.0}) as plot from R;"
    done = run(folder, model, "--input=R=r.jsonl", "--live", "--rejects=bad.jsonl", *options, status=status)
    said = done.stderr + (folder / "bad.jsonl").read_text()
    assert PASSWORD not in said
    return said


def parts(mail: EmailMessage) -> list[str]:
    return [part.get_content_type() for part in mail.walk()]


def content(mail: EmailMessage, media_type: str) -> str | bytes:
    (found,) = [part.get_content() for part in mail.walk() if part.get_content_type() == media_type]
    return found if isinstance(found, bytes) else str(found).replace("\r\n", "\n").rstrip()


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
def test_each_channel_of_epl_arrives(tmp_path: Path, tls: str) -> None:
    (tmp_path / "manual.gif").write_bytes(GIF)
    with mailpit(tmp_path, tls=tls) as server:
        common = f"{login(server.port)}, tls='{tls}', from='Gateway <gw@example.com>', body='Hot: {{machine}}'"
        sinks = [
            f"type='email', {common}, to='ann@example.com; \"Ö, B\" <bob@example.com>',"
            " subject='Überhitzt: {machine}', html='<p>{machine}</p><img src=\"cid:plot\">',"
            " image='plot', attach='manual.gif'",
            f"type='sms', {common}, to='+1 (555) 010-0001', gateway='sms.example.com'",
            f"type='mms', {common}, to='5550100002', gateway='mms.example.com', subject='Überhitzt', image='plot'",
        ]
        assert "messages sent: 3" in alert(tmp_path, sinks, [HOSTILE])
        assert all(not listed["Bcc"] and listed["Username"] == USER for listed in server.listed())
        mails = {" ".join(to.addr_spec for to in mail["To"].addresses): mail for mail in server.mails()}

    mail, sms, mms = (
        mails.pop(to)
        for to in ("ann@example.com bob@example.com", "15550100001@sms.example.com", "5550100002@mms.example.com")
    )
    assert mail["Subject"].replace("\u200b", "") == "Überhitzt: " + " ".join(HOSTILE.split())
    assert (mail["From"], mail["To"].addresses[1].display_name) == ("Gateway <gw@example.com>", "Ö, B")
    nested = ["multipart/mixed", "multipart/related", "multipart/alternative", "text/plain", "text/html"]
    assert parts(mail) == [*nested, "image/png", "image/gif"]
    assert content(mail, "text/plain") == content(sms, "text/plain") == "Hot: " + HOSTILE.replace("\r", " ")
    assert str(content(mail, "text/html")).startswith("<p>&lt;b onload&#61;&#34;x&#34;&gt;Öfen")
    assert content(mail, "image/gif") == GIF
    assert (parts(sms), sms["Subject"]) == (["text/plain"], None)
    assert (parts(mms), mms["Subject"]) == (["multipart/mixed", "text/plain", "image/png"], "Überhitzt")

    probe = ["ffprobe", "-v", "error", "-show_entries", "frame=width,height", "-of", "csv=p=0", "-"]
    assert subprocess.run(probe, input=content(mms, "image/png"), capture_output=True).stdout.strip() == b"760,380"


def test_each_channel_of_esp_arrives(tmp_path: Path) -> None:
    (tmp_path / "logo.gif").write_bytes(GIF + b"file")
    (tmp_path / "password").write_text(PASSWORD + "\n")
    photo = base64.b64encode(GIF).decode()
    (tmp_path / "in.csv").write_text(f"i,n,1,ann,9.5,{photo}\ni,n,2,ann,12.5,{photo}\ni,n,3,ann,13,\ni,n,4,bob,14,\n")
    with mailpit(tmp_path) as server, web_server(lambda _: (200, GIF + b"url")) as (url, _):
        phone = "<sender>gw@example.com</sender><gateway>example.net</gateway><phone>555010$id</phone>"
        (tmp_path / "m.xml").write_text(f"""<project name='p'><contqueries><contquery name='q'><windows>
        <window-source name='In'><schema-string>id*:int64,who:string,price:double,photo:blob</schema-string>
          <connectors><connector class='fs' type='publish'><properties><property name='fstype'>csv</property>
          <property name='fsname'>in.csv</property></properties></connector></connectors></window-source>
        <window-notification name='Tell'>
          <smtp host='{HOST}' port='{server.port}' user='{USER}' password-file='password' ca-file='ca.pem'/>
          <function-context><functions><function name='name'>toUpper($who)</function></functions></function-context>
          <delivery-channels>
            <email throttle-interval='5 minutes'><deliver>gt($price,10)</deliver>
              <email-info><sender>gw@example.com</sender><recipients>$who@example.com</recipients>
                <from>Bücher</from><to>$name</to><subject>Größe:
                  $$price {{each}}</subject></email-info>
              <email-contents><text-content name='t'>Dear $name</text-content>
                <html-content name='h'><![CDATA[<img src="cid:logo">]]></html-content>
                <image-content name='logo'>file://{tmp_path}/logo.gif</image-content></email-contents></email>
            <sms><deliver>equals($id,1)</deliver><sms-info>{phone}</sms-info>
              <sms-contents><text-content name='t'>$price</text-content></sms-contents></sms>
            <mms><deliver>equals($id,2)</deliver><mms-info>{phone}</mms-info><mms-contents>
              <image-content name='a'>$photo</image-content><image-content name='b'>{url}/snapshot</image-content>
              </mms-contents></mms>
            <sms test='true'><sms-info>{phone}</sms-info></sms>
          </delivery-channels></window-notification>
        </windows><edges><edge source='In' target='Tell'/></edges></contquery></contqueries></project>""")
        subprocess.run([os.environ["MILLRACE"], "run", "m.xml"], cwd=tmp_path, check=True)
        mails = {str(mail["To"]): mail for mail in server.mails()}
        assert len(server.listed()) == len(mails) == 4

    mail, mms = mails["ANN <ann@example.com>"], mails["5550102@example.net"]
    assert (mail["From"], mail["Subject"]) == ("Bücher <gw@example.com>", "Größe: $12.5 {each}")
    assert (content(mail, "text/plain"), content(mail, "image/gif")) == ("Dear ANN", GIF + b"file")
    assert [part["Content-ID"] for part in mail.walk() if part["Content-ID"]] == ["<logo>"]
    assert content(mails["5550101@example.net"], "text/plain") == "9.5"
    assert [part.get_content() for part in mms.iter_attachments()] == [GIF, GIF + b"url"]
    assert len(list((tmp_path / "output" / "alerts").glob("*.eml"))) == 4


def test_a_server_that_is_mute_and_then_down_loses_nothing(tmp_path: Path) -> None:
    certificate(tmp_path)
    machines = [f"m{number}" for number in range(50)]
    with socket.create_server((HOST, 0)) as mute, ThreadPoolExecutor() as pool:
        port = mute.getsockname()[1]
        sink = f"type='email', {login(port)}, to='a@example.com', subject='{{machine}}', timeout='2 sec'"
        running = pool.submit(alert, tmp_path, [sink], machines)
        mute.settimeout(60)
        with mute.accept()[0] as first, mute.accept()[0]:
            assert first.recv(1) == b"", "the first connection was given up at its deadline"
            mute.close()
        threading.Event().wait(2.5)
        with mailpit(tmp_path, port=port) as server:
            assert "no answer within 2s" in running.result()
            assert [listed["Subject"] for listed in server.listed()] == machines


def test_a_refused_recipient_is_rejected_alone(tmp_path: Path) -> None:
    with mailpit(tmp_path, "--smtp-allowed-recipients=^(ann|bob)@") as server:
        sinks = [
            f"type='email', {login(server.port)}, to='{to}'"
            for to in ("{machine}@example.com", "eve@example.com, bob@example.com")
        ]
        said = alert(tmp_path, sinks, ["eve", "ann"], status=3)
        assert "3 refused" in said and "for eve@example.com" in said and len(server.listed()) == 3


def test_a_recipient_that_is_put_off_gets_it_later_and_the_others_once(tmp_path: Path) -> None:
    envelopes: list[list[bytes]] = []

    class Greylisting(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            self.wfile.write(b"220 hello\r\n")
            accepted: list[bytes] = []
            for line in self.rfile:
                is_put_off = b"<bob@" in line and not envelopes
                accepted += [line[9:12]] if line.startswith(b"RCPT") and not is_put_off else []
                if line == b"DATA\r\n":
                    self.wfile.write(b"354 go on\r\n")
                    list(iter(self.rfile.readline, b".\r\n"))
                    envelopes.append(accepted)
                self.wfile.write(b"451 later\r\n" if is_put_off else b"250 ok\r\n")

    with socketserver.TCPServer((HOST, 0), Greylisting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        alert(
            tmp_path,
            [f"type='email', host='{HOST}:{server.server_address[1]}', to='ann@example.com, bob@example.com'"],
            ["m"],
        )
        server.shutdown()
    assert envelopes == [[b"ann"], [b"bob"]]


def test_a_password_goes_only_over_checked_tls(tmp_path: Path) -> None:
    with mailpit(tmp_path) as server:
        sink = f"type='email', to='a@example.com', {login(server.port)}"
        assert "certificate" in alert(tmp_path, [sink.replace(", ca_file='ca.pem'", "")], ["m"], status=3)
        assert "535" in alert(tmp_path, [sink.replace("@PASSWORD@", "@PASSWORD@x")], ["m"], status=3)
        assert not server.listed()
    with mailpit(tmp_path, "--smtp-auth-accept-any", "--smtp-auth-allow-insecure", tls=None) as server:
        sink = f"type='email', to='a@example.com', {login(server.port)}, tls='offered'"
        assert "STARTTLS is not supported" in alert(tmp_path, [sink], ["m"], status=3)
        assert not server.listed()


def test_a_webhook_refuses_one_message_and_puts_another_off(tmp_path: Path) -> None:
    statuses = {"bad": [400], "busy": [503, 503, 200], "moved": [302], "good": [204]}

    def answer(request: Request) -> tuple[int, bytes]:
        status = statuses[json.loads(request.body)["event"]["machine"]].pop(0)
        return status, b"" if status == 204 else f"{request.path} {request.headers['Authorization']}".encode()

    with web_server(answer, tmp_path) as (url, requests):
        sink = f"type='webhook', url='{url}/hook/T0KEN', token='@PASSWORD@', header='X-Site: north', ca_file='ca.pem'"
        said = alert(tmp_path, [sink], list(statuses), status=3)
    posts = [json.loads(request.body) for request in requests]
    assert [post["event"]["machine"] for post in posts] == ["bad", "busy", "busy", "moved", "good", "busy"]
    assert posts[1] == posts[5] and requests[5].headers["Idempotency-Key"] == posts[1]["id"] != posts[0]["id"]
    assert (requests[0].headers["Authorization"], requests[0].headers["X-Site"]) == (f"Bearer {PASSWORD}", "north")
    assert "2 refused" in said and "400 Bad Request" in said and "T0KEN" not in said


def test_a_mute_webhook_is_retried_and_holds_up_no_other(tmp_path: Path) -> None:
    with web_server(lambda _: (200, b"")) as (other_url, others):

        def answer(_: Request) -> tuple[int, bytes]:
            await_true(lambda: len(others) == 2 and len(requests) > 1)
            return 200, b""

        with web_server(answer) as (url, requests):
            sinks = [
                f"type='webhook', url='{url}', timeout='2 sec', format='slack'",
                f"type='webhook', url='{other_url}', format='teams'",
            ]
            alert(tmp_path, sinks, ["a", "*b*"])
    assert [json.loads(request.body)["text"].split("\n")[0] for request in requests] == ["hot: a", "hot: a", "hot: *b*"]
    (attachment,) = json.loads(others[1].body)["attachments"]
    assert attachment["content"]["body"][0]["inlines"][0] == {"type": "TextRun", "text": "hot: *b*", "weight": "Bolder"}


def test_twilio_gets_a_form_for_each_recipient(tmp_path: Path) -> None:
    with web_server(lambda _: (201, b"{}"), tmp_path) as (url, requests):
        sink = f"type='twilio', url='{url}', account='AC1', token='@PASSWORD@', from='+15550100000', body='{{machine}}'"
        sink += ", to='+15550100001, +44 7700 900002', media_url='https://example.com/a.png'"
        assert "certificate" in alert(tmp_path, [sink], ["m"], status=3)
        alert(tmp_path, [sink + ", ca_file='ca.pem'"], ["Öfen&To=+1900"])
    form = {"From": ["+15550100000"], "Body": ["Öfen&To=+1900"], "MediaUrl": ["https://example.com/a.png"]}
    expected = [{"To": [to], **form} for to in ("+15550100001", "+447700900002")]
    assert [parse_qs(request.body.decode()) for request in requests] == expected
    assert requests[0].path == "/2010-04-01/Accounts/AC1/Messages.json"
    assert requests[0].headers["Authorization"] == "Basic " + base64.b64encode(f"AC1:{PASSWORD}".encode()).decode()


def test_the_run_says_what_was_not_sent(tmp_path: Path) -> None:
    said = alert(
        tmp_path, [f"type='webhook', url='http://{HOST}:{free_port()}'"], ["a", "b"], "--drain=1 sec", status=3
    )
    assert "2 not sent" in said and "Connection refused" in said and "machine: b" in said
