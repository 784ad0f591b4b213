use std::process::Stdio;

use testkit::{isolated, scratch, wait_until};

use super::*;
use crate::server::Server;

/// `main` has three commits and the tag `v1` on its first. `other` has a submodule.
pub fn make_repository() {
    shell(
        "export GIT_CONFIG_GLOBAL=/dev/null; git() { command git -c user.name=a -c user.email=a@a.test \"$@\"; }
        git init -qb main private/r; cd private/r; mkdir conf
        for n in 1 2 3; do echo $n > conf/n; git add .; git commit -qm $n; done; git tag v1 HEAD~2
        git checkout -qb other; git config -f .gitmodules submodule.s.path s
        git config -f .gitmodules submodule.s.url ../r
        git update-index --add --cacheinfo 160000,$(git rev-parse main),s; git add .gitmodules
        git commit -qm s; git checkout -qf main; git update-server-info",
    );
}

#[test]
fn a_repository_is_cloned_at_a_ref_to_a_depth_or_in_part() {
    let Some(git) = testkit::program("git") else { return };
    isolated(|| {
        make_repository();
        let mut daemon = Command::new(&git);
        daemon.args(["daemon", "--export-all", "--listen=127.0.0.1", "--base-path=."]);
        let mut daemon = daemon.current_dir(scratch()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("git listens", || std::net::TcpStream::connect("127.0.0.1:9418").is_ok());
        let second = shell("git -C private/r rev-parse main~");
        for (query, content, commits) in [
            (String::new(), "3", "3"),
            ("ref=v1".to_owned(), "1", "1"),
            ("ref=main&depth=1".to_owned(), "3", "1"),
            (format!("ref={}", &second[..9]), "2", "2"),
            (format!("ref={second}&depth=1"), "2", "1"),
        ] {
            let local = fetch(format!("git://127.0.0.1/private/r?{query}")).unwrap();
            let count = shell(&format!("git -C {} rev-list --count HEAD", local.display()));
            assert_eq!((&*read(local.join("conf/n")), &*count), (content, commits), "{query}");
        }
        let with_submodule = fetch("git://127.0.0.1/private/r//s/conf?ref=other").unwrap();
        assert_eq!(linux::files::names_in(&with_submodule).unwrap(), ["n"]);
        assert_fails(fetch("git://127.0.0.1/private/r?ref=none"), "git checkout failed");
        daemon.kill().and_then(|()| daemon.wait()).unwrap();
    });
}

#[test]
fn a_login_is_used_and_left_out_of_the_clone() {
    let Some(_) = testkit::program("git") else { return };
    isolated(|| {
        make_repository();
        let at = Server::plain().address;
        let local = fetch(format!("git::http://me:hunter%32@{at}/private/r/.git")).unwrap();
        assert_eq!(read(local.join("conf/n")), "3");
        assert_eq!(shell(&format!("grep -r hunter {} || true", local.display())), "");
        assert_fails(
            fetch(format!("git::http://me:hunter22@{at}/private/r/.git")),
            "Authentication",
        );
    });
}
