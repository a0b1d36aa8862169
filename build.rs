fn main() {
    // `sqlx::migrate!` embeds the folder, but cargo cannot see that.
    println!("cargo:rerun-if-changed=migrations");
}
