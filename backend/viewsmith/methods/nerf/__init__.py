"""NeRF (Mildenhall et al. 2020) in plain torch. Read `network`, `sampling`, `field` and `trainer`, in that order."""
