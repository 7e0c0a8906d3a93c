"""Ray as the carrier of a cluster. search/remote decides what each member does."""

# For a cluster that talks to no other machine. Ray reads these as it is imported.
ON_LOOPBACK = {
    # Despite its name it holds on Linux. Without it, Ray swaps 127.0.0.1 for an outer address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Even so, a head would ask the clouds' metadata services where it runs. With a proxy that has
    # no host, each such request fails before it is sent.
    "http_proxy": "http://",
    "no_proxy": "",
    "NO_PROXY": "",
}
