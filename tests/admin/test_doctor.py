"""`doctor` finds what is wrong with a setup."""


def test_doctor_gives_a_remedy_for_each_failure(perdure, gadget, hubless, closed_address):
    def failures(outcome):
        assert outcome.code == 1
        failed = [each for each in outcome.json["checks"] if each["result"] == "failed"]
        assert all(each["remedy"] for each in failed)
        return {each["subject"]: each["message"] for each in failed}

    assert list(failures(perdure("doctor", "-o", "json", *hubless))) == ["hub cluster"]
    assert (
        "no namespace 'absent'"
        in failures(gadget("doctor", "-o", "json", "--temporal-namespace", "absent"))["Temporal"]
    )
    away = ("-o", "json", "--temporal-address", closed_address)
    assert list(failures(perdure("doctor", *away, "--kubeconfig", "absent"))) == ["cluster", "Temporal"]
    # The hub's API server is a cluster without the Gadget CRD.
    bare = ("--kubeconfig", hubless[hubless.index("--hub-kubeconfig") + 1])
    assert "does not serve gadgets.commands.example.com" in failures(gadget("doctor", *away, *bare))["gadget: CRDs"]
