"""`kubeling up --join`: how a further control plane gets the cluster's keys."""

from kubeling.daemon.joining.link import bootstrap_client
from kubeling.daemon.joining.tokens import JoinToken
from kubeling.machinery.errors import ApiError, Forbidden, Unauthorized
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.keys import Keys
from kubeling.rules.joining import KEYS_PATH

_ADVICE = "make one with `kubeling token --control-plane`"


async def fetch_keys(token: str) -> Keys:
    async with bootstrap_client(JoinToken.parse(token)) as (client, server, _):
        try:
            return Keys.from_pem((await client.post(KEYS_PATH))["keys"].encode())
        except Unauthorized:
            raise SetupError(f"the token has expired or is unknown; {_ADVICE}") from None
        except Forbidden:
            raise SetupError(f"that token is not for a control plane; {_ADVICE}") from None
        except ApiError as error:
            raise SetupError(f"{server} does not give the cluster's keys: {error}") from None
