"""The Flower ClientApp."""

import logging
import zlib

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from ppcf_clients.deployed import DeployedHospital
from ppcf_clients.hospital import MALFORMED, Hospital
from ppcf_clients.settings import Settings
from ppcf_fed.federation.storage import StorageError
from ppcf_fed.federation.transport import REFUSED, from_content, to_content
from ppcf_fed.privacy.ledger import RefusalError

app = ClientApp()


@app.train()
def answer(message: Message, context: Context) -> Message:
    """One request's reply, or a refusal whose text depends on no patient."""
    try:
        settings = Settings.model_validate_json(str(context.node_config["hospital"]))
        kind = DeployedHospital if settings.site else Hospital
        reply = kind(settings, context.state).answer(from_content(message.content))
    except StorageError:
        raise  # a hospital that cannot keep its ledger stops
    except zlib.error:
        return Message(Error(REFUSED, MALFORMED), reply_to=message)
    except RefusalError as refusal:
        return Message(Error(REFUSED, str(refusal)), reply_to=message)
    except Exception:
        # Flower would send the exception's text to the server, and that text may quote a patient.
        logging.getLogger(__name__).exception("This hospital could not answer")
        return Message(Error(REFUSED, "it could not answer; its own log says why"), reply_to=message)
    return Message(to_content(reply), reply_to=message)
