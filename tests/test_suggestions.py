from manifestctl.suggestions import nearest


def test_the_nearest_word_keeps_its_own_spelling():
    assert nearest("HOSTPATH", ["hostPath", "hostPort"]) == "hostPath"
    assert nearest("volumMounts", ["volumes", "volumeMounts"]) == "volumeMounts"
    assert nearest("image", ["volumes"]) is None
