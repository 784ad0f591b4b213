//! Images in the archives that `docker save` and `skopeo` write.
